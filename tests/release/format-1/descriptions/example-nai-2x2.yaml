# A 2″ × 2″ NaI crystal in an aluminium can, counting the 662 keV peak of Cs-137.
# The can, the reflector, the resolution and the window are typical values. `calibrate` measures what they miss.
kind: array
name: nai-2x2
rows: 1
columns: 1
shape: cylinder
size: 2 in
thickness: 2 in
scintillator: NaI
wrapping:
  - {material: {name: MgO, density: 1 g/cm3}, thickness: 1.85 mm, finish: {kind: diffuse, reflectivity: 97%}}
  - {material: aluminium, thickness: 0.5 mm}
window:
  - {material: {name: MgO, density: 1 g/cm3}, thickness: 1.85 mm, finish: {kind: diffuse, reflectivity: 97%}}
  - {material: aluminium, thickness: 0.5 mm}
coupling: {material: glass, thickness: 2 mm}
readout:
  energy_window: [590 keV, 730 keV]
  resolution: 7%
  resolution_at: 662 keV
default_line: 661.657 keV
