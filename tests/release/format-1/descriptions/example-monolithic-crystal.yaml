# A LYSO block in white paint, read by 8 × 8 SiPMs on its back face. The spread of the light gives the depth.
kind: plate
name: monolithic-crystal
shape: {size: 50 mm}
thickness: 15 mm
scintillator: LYSO
finish:
  all: {kind: diffuse, reflectivity: 95%}
electronics: {efficiency: 35%, cells: 18980}
sensors:
  - {name: s00, face: +z, size: 6 mm, offset: [-21.7 mm, -21.7 mm]}
  - {name: s01, face: +z, size: 6 mm, offset: [-15.5 mm, -21.7 mm]}
  - {name: s02, face: +z, size: 6 mm, offset: [-9.3 mm, -21.7 mm]}
  - {name: s03, face: +z, size: 6 mm, offset: [-3.1 mm, -21.7 mm]}
  - {name: s04, face: +z, size: 6 mm, offset: [3.1 mm, -21.7 mm]}
  - {name: s05, face: +z, size: 6 mm, offset: [9.3 mm, -21.7 mm]}
  - {name: s06, face: +z, size: 6 mm, offset: [15.5 mm, -21.7 mm]}
  - {name: s07, face: +z, size: 6 mm, offset: [21.7 mm, -21.7 mm]}
  - {name: s10, face: +z, size: 6 mm, offset: [-21.7 mm, -15.5 mm]}
  - {name: s11, face: +z, size: 6 mm, offset: [-15.5 mm, -15.5 mm]}
  - {name: s12, face: +z, size: 6 mm, offset: [-9.3 mm, -15.5 mm]}
  - {name: s13, face: +z, size: 6 mm, offset: [-3.1 mm, -15.5 mm]}
  - {name: s14, face: +z, size: 6 mm, offset: [3.1 mm, -15.5 mm]}
  - {name: s15, face: +z, size: 6 mm, offset: [9.3 mm, -15.5 mm]}
  - {name: s16, face: +z, size: 6 mm, offset: [15.5 mm, -15.5 mm]}
  - {name: s17, face: +z, size: 6 mm, offset: [21.7 mm, -15.5 mm]}
  - {name: s20, face: +z, size: 6 mm, offset: [-21.7 mm, -9.3 mm]}
  - {name: s21, face: +z, size: 6 mm, offset: [-15.5 mm, -9.3 mm]}
  - {name: s22, face: +z, size: 6 mm, offset: [-9.3 mm, -9.3 mm]}
  - {name: s23, face: +z, size: 6 mm, offset: [-3.1 mm, -9.3 mm]}
  - {name: s24, face: +z, size: 6 mm, offset: [3.1 mm, -9.3 mm]}
  - {name: s25, face: +z, size: 6 mm, offset: [9.3 mm, -9.3 mm]}
  - {name: s26, face: +z, size: 6 mm, offset: [15.5 mm, -9.3 mm]}
  - {name: s27, face: +z, size: 6 mm, offset: [21.7 mm, -9.3 mm]}
  - {name: s30, face: +z, size: 6 mm, offset: [-21.7 mm, -3.1 mm]}
  - {name: s31, face: +z, size: 6 mm, offset: [-15.5 mm, -3.1 mm]}
  - {name: s32, face: +z, size: 6 mm, offset: [-9.3 mm, -3.1 mm]}
  - {name: s33, face: +z, size: 6 mm, offset: [-3.1 mm, -3.1 mm]}
  - {name: s34, face: +z, size: 6 mm, offset: [3.1 mm, -3.1 mm]}
  - {name: s35, face: +z, size: 6 mm, offset: [9.3 mm, -3.1 mm]}
  - {name: s36, face: +z, size: 6 mm, offset: [15.5 mm, -3.1 mm]}
  - {name: s37, face: +z, size: 6 mm, offset: [21.7 mm, -3.1 mm]}
  - {name: s40, face: +z, size: 6 mm, offset: [-21.7 mm, 3.1 mm]}
  - {name: s41, face: +z, size: 6 mm, offset: [-15.5 mm, 3.1 mm]}
  - {name: s42, face: +z, size: 6 mm, offset: [-9.3 mm, 3.1 mm]}
  - {name: s43, face: +z, size: 6 mm, offset: [-3.1 mm, 3.1 mm]}
  - {name: s44, face: +z, size: 6 mm, offset: [3.1 mm, 3.1 mm]}
  - {name: s45, face: +z, size: 6 mm, offset: [9.3 mm, 3.1 mm]}
  - {name: s46, face: +z, size: 6 mm, offset: [15.5 mm, 3.1 mm]}
  - {name: s47, face: +z, size: 6 mm, offset: [21.7 mm, 3.1 mm]}
  - {name: s50, face: +z, size: 6 mm, offset: [-21.7 mm, 9.3 mm]}
  - {name: s51, face: +z, size: 6 mm, offset: [-15.5 mm, 9.3 mm]}
  - {name: s52, face: +z, size: 6 mm, offset: [-9.3 mm, 9.3 mm]}
  - {name: s53, face: +z, size: 6 mm, offset: [-3.1 mm, 9.3 mm]}
  - {name: s54, face: +z, size: 6 mm, offset: [3.1 mm, 9.3 mm]}
  - {name: s55, face: +z, size: 6 mm, offset: [9.3 mm, 9.3 mm]}
  - {name: s56, face: +z, size: 6 mm, offset: [15.5 mm, 9.3 mm]}
  - {name: s57, face: +z, size: 6 mm, offset: [21.7 mm, 9.3 mm]}
  - {name: s60, face: +z, size: 6 mm, offset: [-21.7 mm, 15.5 mm]}
  - {name: s61, face: +z, size: 6 mm, offset: [-15.5 mm, 15.5 mm]}
  - {name: s62, face: +z, size: 6 mm, offset: [-9.3 mm, 15.5 mm]}
  - {name: s63, face: +z, size: 6 mm, offset: [-3.1 mm, 15.5 mm]}
  - {name: s64, face: +z, size: 6 mm, offset: [3.1 mm, 15.5 mm]}
  - {name: s65, face: +z, size: 6 mm, offset: [9.3 mm, 15.5 mm]}
  - {name: s66, face: +z, size: 6 mm, offset: [15.5 mm, 15.5 mm]}
  - {name: s67, face: +z, size: 6 mm, offset: [21.7 mm, 15.5 mm]}
  - {name: s70, face: +z, size: 6 mm, offset: [-21.7 mm, 21.7 mm]}
  - {name: s71, face: +z, size: 6 mm, offset: [-15.5 mm, 21.7 mm]}
  - {name: s72, face: +z, size: 6 mm, offset: [-9.3 mm, 21.7 mm]}
  - {name: s73, face: +z, size: 6 mm, offset: [-3.1 mm, 21.7 mm]}
  - {name: s74, face: +z, size: 6 mm, offset: [3.1 mm, 21.7 mm]}
  - {name: s75, face: +z, size: 6 mm, offset: [9.3 mm, 21.7 mm]}
  - {name: s76, face: +z, size: 6 mm, offset: [15.5 mm, 21.7 mm]}
  - {name: s77, face: +z, size: 6 mm, offset: [21.7 mm, 21.7 mm]}
