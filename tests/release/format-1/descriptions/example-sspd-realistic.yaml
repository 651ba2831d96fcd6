# The sspd plate as it might be built: quenched plastic, foil behind an air gap, and 6 mm SiPMs on a 14-bit ADC.
base: sspd
name: sspd-realistic
scintillator: {name: PVT, birks: 0.126 mm/MeV}
finish:
  large: {kind: mirror, reflectivity: 98%, air_gap: true}
  sides: black
sensors:
  - {name: top_right, face: +x+y, size: 6 mm}
  - {name: top_left, face: -x+y, size: 6 mm}
  - {name: bottom_left, face: -x-y, size: 6 mm}
  - {name: bottom_right, face: +x-y, size: 6 mm}
electronics:
  efficiency: 35%
  cells: 18980
  crosstalk: 7%
  dark_rate: 1.2 MHz
  gate: 100 ns
  gain: 0.8
  pedestal: 100
  noise: 1.5
  adc_max: 16383
