"""What a file says of a list of points, and the faces of a mesh that it describes."""

import re
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

import numpy as np

from firnline.data.ingest.grids import Grid
from firnline.data.ingest.positions import USUAL, degrees, in_radians, says_position
from firnline.data.ingest.variables import Group, Variable

_METRES_PER_DEGREE = 111_195


class Faces(NamedTuple):
    dim: str
    node_dim: str
    nodes: np.ndarray
    """(face, corner) places in `lat` and `lon`. Spare corners are -1."""
    lat: np.ndarray
    lon: np.ndarray


def kind_of_points(data: Variable, grid: Grid, file: Group) -> Literal["cells", "stations", ""]:
    """What the attributes say that a list of points is.

    Values that were picked from a grid keep its attributes, so these count only where nothing
    shows a pick.
    """
    along = [v for v in file.variables.values() if v.long_dims == grid.dims]
    feature = str(file.attrs.get("featureType", "")).lower()
    if feature.startswith("timeseries") or any(v.text("cf_role") == "timeseries_id" for v in along):
        return "stations"
    if grid.dims[0] in ("point", "points"):  # As xarray's manual names a pick.
        return ""
    mesh = file.variables.get(data.text("mesh"))
    is_river = mesh is not None and mesh.text("topology_dimension") == "1"
    is_ugrid = data.text("mesh") and data.text("location") and not is_river
    is_icon = "number_of_grid_in_reference" in data.attrs
    if is_ugrid or is_icon or any(v.text("compress") for v in along):
        return "cells"
    measure = re.search(r"area:\s*(\S+)", data.text("cell_measures"))
    if not measure or any(v.text("axis") in ("X", "Y") for v in along):
        return ""
    # Where the areas lie in another file, ids show a pick, and so does CDO's mark.
    is_pick = grid.stations or "CDI_grid_type" in data.attrs
    return "cells" if measure[1] in file.variables or not is_pick else ""


def faces_in(file: Mapping[str, Variable]) -> Iterator[Faces]:
    """UGRID's, and FVCOM's, whose names are fixed."""
    described = [
        (v.text("face_node_connectivity"), re.findall(r"[\w.-]+", v.text("node_coordinates")), 0)
        for v in file.values()
        if v.text("cf_role") == "mesh_topology"
    ]
    for name, axes, start in [*described, ("nv", ["lon", "lat"], 1), ("nv", ["x", "y"], 1)]:
        if len(axes) < 2 or not {name, *axes[:2]} <= file.keys():
            continue
        table, x, y = file[name], file[axes[0]], file[axes[1]]
        if len(table.long_dims) != 2 or len(x.long_dims) != 1 or x.long_dims != y.long_dims:
            continue
        dim = max(table.long_dims, key=table.size_of)
        numbers = table.values if dim == table.long_dims[0] else table.values.T
        numbers = numbers - int(table.attrs.get("start_index", start))
        nodes = np.where(numbers >= 0, numbers, -1).astype(int)
        uses = nodes[nodes >= 0]
        # Once nodes are picked, the faces refer to others. Picked faces share few corners.
        if uses.size and uses.max() < x.values.size and len(np.unique(uses)) < 0.7 * uses.size:
            yield Faces(dim, x.long_dims[0], nodes, *_node_positions(x, y))


def _node_positions(x: Variable, y: Variable) -> tuple[np.ndarray, np.ndarray]:
    """A projected mesh is laid around the equator, where its areas keep their proportions."""
    for lat, lon in ((y, x), (x, y)):
        if says_position(lat, "lat") or lat.name.lower() in USUAL["lat"]:
            return degrees(lat), degrees(lon)
    if in_radians(y) or y.text("units").startswith("deg"):
        return degrees(y), degrees(x)
    north, east = ((v.values - np.nanmean(v.values)) / _METRES_PER_DEGREE for v in (y, x))
    return north, east
