format: 1
kind: array
name: yso-masked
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
absorbers:
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [121.5 mm, 1 mm, 0.1 mm]
  centre: [0 mm, -60.25 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [1 mm, 120.5 mm, 0.1 mm]
  centre: [-60.25 mm, 0.5 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [8 mm, 7.5 mm, 0.1 mm]
  centre: [-48.75 mm, -56 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [23 mm, 7.5 mm, 0.1 mm]
  centre: [-26.25 mm, -56 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [15.5 mm, 7.5 mm, 0.1 mm]
  centre: [0 mm, -56 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [8 mm, 30 mm, 0.1 mm]
  centre: [18.75 mm, -44.75 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [23 mm, 15 mm, 0.1 mm]
  centre: [41.25 mm, -52.25 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [1 mm, 120.5 mm, 0.1 mm]
  centre: [60.25 mm, 0.5 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7 mm, 15.5 mm, 0.1 mm]
  centre: [-41.25 mm, -45 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7 mm, 8 mm, 0.1 mm]
  centre: [56.25 mm, -48.75 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [0.5 mm, 113 mm, 0.1 mm]
  centre: [-45 mm, 4.25 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [0.5 mm, 30 mm, 0.1 mm]
  centre: [-37.5 mm, -37.25 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [0.5 mm, 113 mm, 0.1 mm]
  centre: [-30 mm, 4.25 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [8 mm, 45 mm, 0.1 mm]
  centre: [-18.75 mm, -29.75 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [8 mm, 30 mm, 0.1 mm]
  centre: [-3.75 mm, -37.25 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [14.5 mm, 0.5 mm, 0.1 mm]
  centre: [-52.5 mm, -45 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7 mm, 23 mm, 0.1 mm]
  centre: [-33.75 mm, -33.75 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7 mm, 0.5 mm, 0.1 mm]
  centre: [-26.25 mm, -45 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7 mm, 0.5 mm, 0.1 mm]
  centre: [-11.25 mm, -45 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [14.5 mm, 0.5 mm, 0.1 mm]
  centre: [7.5 mm, -45 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7 mm, 0.5 mm, 0.1 mm]
  centre: [26.25 mm, -45 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7.5 mm, 7.5 mm, 0.1 mm]
  centre: [4 mm, -41 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [0.5 mm, 105.5 mm, 0.1 mm]
  centre: [30 mm, 8 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [0.5 mm, 105.5 mm, 0.1 mm]
  centre: [45 mm, 8 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7.5 mm, 8 mm, 0.1 mm]
  centre: [-56 mm, -33.75 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7 mm, 8 mm, 0.1 mm]
  centre: [26.25 mm, -33.75 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7.5 mm, 8 mm, 0.1 mm]
  centre: [34 mm, -33.75 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [14.5 mm, 23 mm, 0.1 mm]
  centre: [52.5 mm, -26.25 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7 mm, 0.5 mm, 0.1 mm]
  centre: [-48.75 mm, -30 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7 mm, 8 mm, 0.1 mm]
  centre: [-41.25 mm, -26.25 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7 mm, 0.5 mm, 0.1 mm]
  centre: [-26.25 mm, -30 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7 mm, 0.5 mm, 0.1 mm]
  centre: [-11.25 mm, -30 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [14.5 mm, 0.5 mm, 0.1 mm]
  centre: [7.5 mm, -30 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7 mm, 8 mm, 0.1 mm]
  centre: [41.25 mm, -26.25 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [8 mm, 15 mm, 0.1 mm]
  centre: [11.25 mm, -22.25 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [0.5 mm, 22.5 mm, 0.1 mm]
  centre: [37.5 mm, -18.5 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [14.5 mm, 8 mm, 0.1 mm]
  centre: [-52.5 mm, -18.75 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7 mm, 8 mm, 0.1 mm]
  centre: [-11.25 mm, -18.75 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7 mm, 8 mm, 0.1 mm]
  centre: [3.75 mm, -18.75 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7.5 mm, 8 mm, 0.1 mm]
  centre: [26 mm, -18.75 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7 mm, 15.5 mm, 0.1 mm]
  centre: [33.75 mm, -15 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [0.5 mm, 37.5 mm, 0.1 mm]
  centre: [-7.5 mm, -3.5 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [0.5 mm, 83 mm, 0.1 mm]
  centre: [0 mm, 19.25 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [14.5 mm, 8 mm, 0.1 mm]
  centre: [-37.5 mm, -11.25 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7 mm, 8 mm, 0.1 mm]
  centre: [-26.25 mm, -11.25 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7 mm, 8 mm, 0.1 mm]
  centre: [-3.75 mm, -11.25 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7 mm, 8 mm, 0.1 mm]
  centre: [18.75 mm, -11.25 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7 mm, 8 mm, 0.1 mm]
  centre: [41.25 mm, -11.25 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7.5 mm, 22.5 mm, 0.1 mm]
  centre: [-56 mm, -3.5 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [0.5 mm, 75.5 mm, 0.1 mm]
  centre: [15 mm, 23 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [0.5 mm, 75.5 mm, 0.1 mm]
  centre: [22.5 mm, 23 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7 mm, 15.5 mm, 0.1 mm]
  centre: [-48.75 mm, 0 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7 mm, 15.5 mm, 0.1 mm]
  centre: [-11.25 mm, 0 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [14.5 mm, 8 mm, 0.1 mm]
  centre: [7.5 mm, -3.75 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7 mm, 8 mm, 0.1 mm]
  centre: [26.25 mm, -3.75 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [14.5 mm, 8 mm, 0.1 mm]
  centre: [52.5 mm, -3.75 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [0.5 mm, 68 mm, 0.1 mm]
  centre: [-15 mm, 26.75 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [14.5 mm, 8 mm, 0.1 mm]
  centre: [-37.5 mm, 3.75 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [14.5 mm, 0.5 mm, 0.1 mm]
  centre: [-22.5 mm, 0 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7 mm, 0.5 mm, 0.1 mm]
  centre: [-3.75 mm, 0 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7 mm, 15.5 mm, 0.1 mm]
  centre: [18.75 mm, 7.5 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [14.5 mm, 8 mm, 0.1 mm]
  centre: [37.5 mm, 3.75 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7.5 mm, 15 mm, 0.1 mm]
  centre: [-26 mm, 7.75 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7 mm, 8 mm, 0.1 mm]
  centre: [-3.75 mm, 11.25 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7.5 mm, 8 mm, 0.1 mm]
  centre: [4 mm, 11.25 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [14.5 mm, 8 mm, 0.1 mm]
  centre: [-52.5 mm, 18.75 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [14.5 mm, 8 mm, 0.1 mm]
  centre: [-37.5 mm, 18.75 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7 mm, 15.5 mm, 0.1 mm]
  centre: [-18.75 mm, 22.5 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7 mm, 0.5 mm, 0.1 mm]
  centre: [-11.25 mm, 15 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7 mm, 30.5 mm, 0.1 mm]
  centre: [11.25 mm, 30 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7 mm, 30.5 mm, 0.1 mm]
  centre: [26.25 mm, 30 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [14.5 mm, 8 mm, 0.1 mm]
  centre: [37.5 mm, 18.75 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [14.5 mm, 15.5 mm, 0.1 mm]
  centre: [52.5 mm, 22.5 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [0.5 mm, 45.5 mm, 0.1 mm]
  centre: [-22.5 mm, 38 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [0.5 mm, 45.5 mm, 0.1 mm]
  centre: [7.5 mm, 38 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [14.5 mm, 8 mm, 0.1 mm]
  centre: [-7.5 mm, 26.25 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7.5 mm, 7.5 mm, 0.1 mm]
  centre: [-34 mm, 26.5 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [14.5 mm, 8 mm, 0.1 mm]
  centre: [-52.5 mm, 33.75 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7 mm, 8 mm, 0.1 mm]
  centre: [-41.25 mm, 33.75 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7 mm, 15.5 mm, 0.1 mm]
  centre: [-26.25 mm, 37.5 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7 mm, 0.5 mm, 0.1 mm]
  centre: [3.75 mm, 30 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7 mm, 0.5 mm, 0.1 mm]
  centre: [18.75 mm, 30 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [14.5 mm, 8 mm, 0.1 mm]
  centre: [37.5 mm, 33.75 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [0.5 mm, 7.5 mm, 0.1 mm]
  centre: [-37.5 mm, 34 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7.5 mm, 7.5 mm, 0.1 mm]
  centre: [-4 mm, 34 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7 mm, 23.5 mm, 0.1 mm]
  centre: [-11.25 mm, 49 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7 mm, 23.5 mm, 0.1 mm]
  centre: [3.75 mm, 49 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7.5 mm, 23.5 mm, 0.1 mm]
  centre: [49 mm, 49 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7.5 mm, 23 mm, 0.1 mm]
  centre: [-49 mm, 49.25 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [0.5 mm, 23 mm, 0.1 mm]
  centre: [-7.5 mm, 49.25 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7 mm, 8 mm, 0.1 mm]
  centre: [-56.25 mm, 48.75 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [14.5 mm, 0.5 mm, 0.1 mm]
  centre: [-37.5 mm, 45 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7 mm, 16 mm, 0.1 mm]
  centre: [-18.75 mm, 52.75 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7 mm, 0.5 mm, 0.1 mm]
  centre: [-3.75 mm, 45 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7 mm, 16 mm, 0.1 mm]
  centre: [18.75 mm, 52.75 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [14.5 mm, 0.5 mm, 0.1 mm]
  centre: [37.5 mm, 45 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7 mm, 16 mm, 0.1 mm]
  centre: [56.25 mm, 52.75 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7.5 mm, 15.5 mm, 0.1 mm]
  centre: [-34 mm, 53 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7.5 mm, 15.5 mm, 0.1 mm]
  centre: [34 mm, 53 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7 mm, 8.5 mm, 0.1 mm]
  centre: [11.25 mm, 56.5 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7 mm, 1 mm, 0.1 mm]
  centre: [-56.25 mm, 60.25 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7 mm, 1 mm, 0.1 mm]
  centre: [-41.25 mm, 60.25 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7 mm, 1 mm, 0.1 mm]
  centre: [-26.25 mm, 60.25 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7 mm, 1 mm, 0.1 mm]
  centre: [-3.75 mm, 60.25 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7 mm, 1 mm, 0.1 mm]
  centre: [26.25 mm, 60.25 mm, -11.815 mm]
- material: {name: W, formula: W, density: 19.3 g/cm3, birks: 0 mm/MeV}
  size: [7 mm, 1 mm, 0.1 mm]
  centre: [41.25 mm, 60.25 mm, -11.815 mm]
default_line: 11.6 keV
