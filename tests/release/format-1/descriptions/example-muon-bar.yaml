# A 25 cm plastic bar with a SiPM at each end, read by a CAEN Janus system. Sixteen counters above it tag x.
# It is the bar of github.com/Lawrenceismyname/Cosmic_Ray_Muon_Detection_and_Tracking, with the sizes from that
# project's simulation. The optics and the gain are first guesses, which `scintloc calibrate` replaces.
kind: plate
name: muon-bar
shape:
  vertices: [[0 mm, -5 mm], [250 mm, -5 mm], [250 mm, 5 mm], [0 mm, 5 mm]]
thickness: 10 mm
scintillator: {name: PVT, birks: 0.126 mm/MeV}
finish:
  all: {kind: diffuse, reflectivity: 95%, air_gap: true}
sensors:
  - {name: ch17, face: +x, size: 3 mm}
  - {name: ch18, face: -x, size: 3 mm}
electronics: {efficiency: 35%, gain: 5, adc_max: 8191}
acquisition:
  amplitude: low_gain
  channels:
    - {channel: [17, 18], sensor: [ch17, ch18]}
    - {channel: 0-15, x: 5 mm, step: 16 mm}
