"""Small plates for tests, whose light has a closed form."""

from scintloc.detector.loading import load_detector


def block(size=10, thickness=10, *, index=1.5, window=1.5, absorption=None, birks=0, light_yield=10_000, **changes):
    """A black block of plastic with one sensor over its +z face, with `changes` applied. Lengths are in mm."""
    scintillator = {
        "formula": "C9H10",
        "density": "1.032 g/cm3",
        "refractive_index": index,
        "light_yield": f"{light_yield} photons/MeV",
        "absorption_length": absorption and f"{absorption} mm",
        "birks": f"{birks} mm/MeV",
    }
    defaults = {
        "kind": "plate",
        "name": "block",
        "shape": {"size": f"{size} mm"},
        "thickness": f"{thickness} mm",
        "scintillator": scintillator,
        "finish": {"all": "black"},
        "sensors": [{"name": "top", "face": "+z"}],
        "sensor_window": {"name": "glass", "refractive_index": window},
    }
    return load_detector(defaults | changes)
