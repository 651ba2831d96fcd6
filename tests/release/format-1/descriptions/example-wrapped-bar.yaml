# A plastic bar wrapped in white tape, with a SiPM at each end. It measures x, and knows little of y.
kind: plate
name: wrapped-bar
shape: {size: [300 mm, 25 mm]}
thickness: 10 mm
scintillator: {name: PVT, birks: 0.126 mm/MeV}
finish:
  all: {kind: diffuse, reflectivity: 95%, air_gap: true}
coating: PTFE
coating_thickness: 0.2 mm
sensors:
  - {name: left, face: -x, size: 6 mm}
  - {name: right, face: +x, size: 6 mm}
electronics: {efficiency: 35%, cells: 18980, crosstalk: 7%}
