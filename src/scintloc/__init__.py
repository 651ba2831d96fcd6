"""From a scintillator detector's counts to where the radiation came from.

Every command is a function here: `scintloc.locate(...)` does what `scintloc locate ...` does.
"""

import lazy_loader

# __init__.pyi lists the public names. Each is imported on first use, so that importing the package is fast.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
