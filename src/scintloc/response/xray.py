"""An array's response: the expected hits or light in every pixel, for a point source at any position."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from scintloc.detector.array import PixelArray
from scintloc.physics.spectrum import Spectrum
from scintloc.response.base import Response
from scintloc.response.xray_tables import lookup as xray_lookup
from scintloc.response.xray_tables.lookup import EFFICIENCY, Lookup
from scintloc.runtime.cache import Tables, load_or_build_tables


@dataclass(frozen=True, eq=False)
class XrayResponse(Response):
    """An array's response, interpolated in transport tables. Positions are in the detector's frame.

    Attributes
    ----------
    quantity : str
        `hits` or `light`.
    dispersion : float
        The variance-to-mean ratio of the summed signal: near 1 for hits, and near one X-ray's light for light.
    pixel_dispersion : float
        The same ratio for one pixel.
    pattern_error : float
        The relative error of the tables in one pixel.
    cone_error : float
        Behind absorbers, the tables' errors bias the fitted direction. This is the bias's 90% quantile, in rad.
    """

    detector: PixelArray
    spectrum: Spectrum
    quantity: str
    lookup: Lookup
    dispersion: float
    pixel_dispersion: float
    pattern_error: float
    cone_error: float

    def compute_counts(self, positions: np.ndarray) -> np.ndarray:
        return xray_lookup.interpolate_signal(self.lookup, positions)[..., None]

    @property
    def efficiency(self) -> np.ndarray:
        return self.lookup.pixels[EFFICIENCY]

    def with_efficiency(self, efficiency: np.ndarray) -> XrayResponse:
        """Copy the response with `efficiency` in its tables, where kernels read it. Fits exclude a pixel with 0."""
        pixels = self.lookup.pixels.copy()
        pixels[EFFICIENCY] = efficiency
        return replace(self, lookup=self.lookup._replace(pixels=pixels))


@lru_cache(maxsize=4)
def xray_response(detector: PixelArray, spectrum: Spectrum, quantity: str = "hits") -> XrayResponse:
    """Build an array's response by transport, or load it from the disk cache.

    Parameters
    ----------
    detector : PixelArray
        The array's description.
    spectrum : Spectrum
        The source's photon spectrum.
    quantity : {"hits", "light"}, default "hits"
        Whether a channel records hits or summed light.

    Returns
    -------
    XrayResponse
    """

    def build() -> Tables:
        from scintloc.response.xray_tables.build import build_response_tables

        return build_response_tables(detector, spectrum, quantity)

    key = f"{detector.fingerprint}|{spectrum.energies.tolist()}|{spectrum.fractions.tolist()}|{quantity}"
    tables = load_or_build_tables("xray-response", key, build, __name__, type(detector).__module__)
    lookup = Lookup(*(tables[name] for name in Lookup._fields))
    return XrayResponse(detector, spectrum, quantity, lookup, *tables["noise"].tolist())
