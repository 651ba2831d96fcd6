format: 1
kind: plate
name: sspd-8
medium: {name: air, formula: 'Air, Dry (near sea level)', density: 0.001205 g/cm3, refractive_index: 1.0, birks: 0 mm/MeV}
shape:
  size: [70 mm, 70 mm]
  corner_cut: 6.7 mm
thickness: 6.7 mm
scintillator: {name: PVT, formula: C9H10, density: 1.032 g/cm3, refractive_index: 1.58, absorption_length: 2100 mm, light_yield: 10000
    photons/MeV, decay_time: 2.1 ns, birks: 0 mm/MeV}
finish:
  large: {kind: mirror, reflectivity: 1.0, air_gap: false}
  sides: {kind: black, reflectivity: 0.0, air_gap: false}
sensors:
- name: right_upper
  face: +x
  size: [6.7 mm, 6.7 mm]
  offset: [16.81 mm, 0 mm]
- name: upper_right
  face: +y
  size: [6.7 mm, 6.7 mm]
  offset: [-16.81 mm, 0 mm]
- name: upper_left
  face: +y
  size: [6.7 mm, 6.7 mm]
  offset: [16.81 mm, 0 mm]
- name: left_upper
  face: -x
  size: [6.7 mm, 6.7 mm]
  offset: [-16.81 mm, 0 mm]
- name: left_lower
  face: -x
  size: [6.7 mm, 6.7 mm]
  offset: [16.81 mm, 0 mm]
- name: lower_left
  face: -y
  size: [6.7 mm, 6.7 mm]
  offset: [-16.81 mm, 0 mm]
- name: lower_right
  face: -y
  size: [6.7 mm, 6.7 mm]
  offset: [16.81 mm, 0 mm]
- name: right_lower
  face: +x
  size: [6.7 mm, 6.7 mm]
  offset: [-16.81 mm, 0 mm]
electronics: {efficiency: 1.0, crosstalk: 0.0, dark_rate: 0 Hz, gate: 100 ns, gain: 1.0, pedestal: 0.0, noise: 0.0, threshold: 0.0}
sensor_window: {name: PMMA, formula: C5H8O2, density: 1.19 g/cm3, refractive_index: 1.49, birks: 0 mm/MeV}
coating_thickness: 0.05 mm
