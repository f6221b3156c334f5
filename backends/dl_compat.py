"""Import of NengoDL 3.6, which was written for TensorFlow 2.11, on current TensorFlow."""

import os
import sys
import warnings
from importlib import import_module
from types import ModuleType

from nengo_rl.backends.extras import require_extra

# NengoDL imports these Keras 2 internals, which have moved to the tf-keras package.
MOVED_MODULES = {"keras.engine.functional": "tf_keras.src.engine.functional", "keras.layers": "tf_keras.src.layers"}


def import_tensorflow() -> ModuleType:
    """Return TensorFlow with Keras 2, whose classes NengoDL subclasses."""
    require_extra("tf_keras", "dl")
    os.environ["TF_USE_LEGACY_KERAS"] = "1"  # TensorFlow reads this on import.
    # JAX sets level 1 on import, at which XLA warns about the stack frames of every converted kernel.
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL", "1") == "1":
        os.environ["TF_CPP_MIN_LOG_LEVEL"] = "2"
    tensorflow = import_module("tensorflow")
    if not tensorflow.keras.Model.__module__.startswith("tf_keras"):
        raise ImportError("TensorFlow was imported with Keras 3; call nengo_rl.import_nengo_dl() before importing it")
    return tensorflow


def load_nengo_dl() -> ModuleType:
    require_extra("nengo_dl", "dl")
    if "nengo_dl" in sys.modules:
        return sys.modules["nengo_dl"]
    import_tensorflow()
    # A failed import, such as Nengo GUI's search for backends, leaves submodules without a parent.
    for name in [name for name in sys.modules if name.startswith("nengo_dl.")]:
        del sys.modules[name]
    # The aliases last for this import only, so that Keras 3 stays usable.
    displaced = {name: sys.modules.pop(name) for name in MOVED_MODULES if name in sys.modules}
    sys.modules.update({name: import_module(target) for name, target in MOVED_MODULES.items()})
    try:
        with warnings.catch_warnings():
            # The tests of this package cover the Nengo version that NengoDL warns about.
            warnings.filterwarnings("ignore", "This version of NengoDL has not been tested")
            return import_module("nengo_dl")
    finally:
        for name in MOVED_MODULES:
            del sys.modules[name]
        sys.modules.update(displaced)
