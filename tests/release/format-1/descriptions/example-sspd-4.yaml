# The best four-sensor plate that `scintloc design sspd` finds: a hexagon of sspd's area, with a pair at each of two tips.
base: sspd
name: sspd-4
shape: {sides: 6, width: 74.8746 mm}
sensors:
  - {name: top_right, face: side1, size: 6.7 mm, offset: [18.2644 mm, 0 mm]}
  - {name: top_left, face: side2, size: 6.7 mm, offset: [-18.2644 mm, 0 mm]}
  - {name: bottom_left, face: side4, size: 6.7 mm, offset: [18.2644 mm, 0 mm]}
  - {name: bottom_right, face: side5, size: 6.7 mm, offset: [-18.2644 mm, 0 mm]}
