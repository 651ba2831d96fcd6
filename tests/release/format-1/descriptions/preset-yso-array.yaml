format: 1
kind: array
name: yso-array
medium: {name: air, formula: 'Air, Dry (near sea level)', density: 0.001205 g/cm3, refractive_index: 1.0, birks: 0 mm/MeV}
rows: 12
columns: 12
shape: box
size: [6 mm, 6 mm]
thickness: 1 mm
pitch: [6.66 mm, 6.66 mm]
scintillator: {name: YSO, formula: Y2SiO5, density: 4.45 g/cm3, refractive_index: 1.8, absorption_length: 400 mm, light_yield: 15300
    photons/MeV, decay_time: 70 ns, birks: 0 mm/MeV}
wrapping:
- material: {name: BaSO4, formula: BaSO4, density: 4.5 g/cm3, birks: 0 mm/MeV}
  thickness: 0.2 mm
  finish: {kind: diffuse, reflectivity: 0.96, air_gap: false}
- material: {name: Al, formula: Al, density: 2.6989 g/cm3, birks: 0 mm/MeV}
  thickness: 0.03 mm
  finish: {kind: black, reflectivity: 0.0, air_gap: false}
window:
- material: {name: ESR, formula: C10H8O4, density: 1.38 g/cm3, birks: 0 mm/MeV}
  thickness: 0.065 mm
  finish: {kind: mirror, reflectivity: 0.98, air_gap: false}
coupling:
  material: {name: glue, formula: C5H8O2, density: 1.19 g/cm3, refractive_index: 1.5, birks: 0 mm/MeV}
  thickness: 0.1 mm
readout: {threshold: 0 keV, resolution: 0.0}
absorbers: []
default_line: 11.6 keV
