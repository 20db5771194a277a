"""A sampler's traces, in the form that ArviZ reads."""

import xarray as xr

from gpdask.errors import InputError, unknown

TRACE_PREFIX = "trace_"


def traces(results: xr.Dataset, **fit: object) -> xr.Dataset:
    """One fit's parameters by `chain` and `draw`.

    Args:
        results: Of `cross_validate` or `marker_effects`, for a model with `traces=True`.
        fit: Its model, replicate, fold and trait, wherever the results hold more than one.
    """
    names = {
        name: str(name).removeprefix(TRACE_PREFIX)
        for name in results
        if str(name).startswith(TRACE_PREFIX)
    }
    if not names:
        raise InputError("These results hold no traces. Give the model traces=True.")
    for name, label in fit.items():
        if name not in results.indexes:
            raise unknown("dimension", name, map(str, results.indexes))
        if label not in results.indexes[name]:
            raise unknown(name, label, map(str, results.indexes[name]))
    one = results[list(names)].rename(names).sel(fit)
    if open_ends := [
        str(name) for name, size in one.sizes.items() if size > 1 and name not in ("chain", "draw")
    ]:
        raise InputError(
            f"Name one {' and one '.join(open_ends)}, as in traces(results, {open_ends[0]}=...)."
        )
    one = one.drop_vars([name for name in one if one[name].isnull().all()]).drop_attrs()
    if not one:
        raise InputError("These results hold no traces for that fit. Give its model traces=True.")
    one = one.squeeze([name for name in one.dims if name not in ("chain", "draw")]).reset_coords(
        drop=True
    )
    one = one.dropna("chain", how="all").dropna("draw", how="all")
    return one.assign_coords(chain=range(one.sizes["chain"]), draw=range(one.sizes["draw"]))
