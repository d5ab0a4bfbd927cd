"""What the unknowns of a camera share."""

from unsquare.solvers.fit.experiment import Experiment
from unsquare.solvers.fit.state import OBJECT, Fit
from unsquare.solvers.fit.unknown import Unknown


class CameraFlaw(Unknown[Experiment]):
    """It is scored on some `Pixels`, since a pass that has any flaw takes much longer."""

    waits = is_shared = True

    def review(self, fit: Fit) -> tuple[str, ...]:
        return () if self.name in fit.free else (OBJECT,)

    def restored(self, optics: Experiment, fit: Fit, stated: Fit) -> Fit | None:
        """Its score rests on far more values than are held out."""
        return None
