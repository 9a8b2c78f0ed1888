"""A guard in front of any classifier: it undoes disguises, and scores the parts of a long text.

`guarded` wraps a classifier of the service. `oracle_service.guards.estimators` has the same for
scikit-learn, and is left out here because scikit-learn is slow to import.
"""

from oracle_service.guards.folding import fold
from oracle_service.guards.guard import guarded

__all__ = ["fold", "guarded"]
