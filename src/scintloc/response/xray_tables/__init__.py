"""The tables behind an array's X-ray response: building them, and interpolating in them."""
