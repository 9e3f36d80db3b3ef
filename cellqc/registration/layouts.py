"""Mosaic layouts, derived deterministically from links and a person's constraints. No pixels are read."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import spsolve

from cellqc.registration.context import have_conflict
from cellqc.registration.mosaic import MosaicLayout, compute_overlap_areas
from cellqc.registration.stage import derive_stage_links
from cellqc.registration.types import Field, Link

# Fractions of a field's longer side: the error allowed around a loop, and the gap between unregistered parts.
_LOOP_TOLERANCE = {"person": 0.02, "pixels": 0.02, "stage": 0.1}
_UNREGISTERED_GAP = 0.1
# Fractions of a field's area. Fields that overlap by the first should have a link; the second makes a repeat.
_MIN_EXPECTED_OVERLAP, _MIN_REPEAT_OVERLAP = 0.5, 0.95
_LEAST_SQUARES_WEIGHTS = {"person": 0.1, "pixels": 1, "stage": 0.001}
_PRECEDENCE = ("person", "pixels", "stage")


@dataclass(eq=False)
class _Component:
    members: list[int]
    labels: frozenset[tuple[str, str]]


def build_layouts(
    fields: Sequence[Field], links: Sequence[Link], detached: Collection[int] = ()
) -> list[MosaicLayout]:
    """One layout for each specimen, so that every index of `fields` is in exactly one.

    `links` come from `find_links` and `attach_fields`. A field in `detached` keeps only a person's links.
    """
    all_links = [*links, *derive_stage_links(fields, [link for link in links if link.evidence == "pixels"])]
    all_links = [
        link
        for link in all_links
        if link.evidence == "person" or (link.first not in detached and link.second not in detached)
    ]
    all_links.sort(
        key=lambda link: (
            link.offset is None,
            _PRECEDENCE.index(link.evidence),
            -link.correlation,
            fields[link.first].sort_key,
            fields[link.second].sort_key,
        )
    )
    graph = _LinkGraph(fields, [link for link in all_links if link.offset is not None])
    for link in graph.links:
        graph.merge_if_consistent(link)
    graph.refine_positions()
    attachments = [link for link in all_links if link.offset is None]
    unregistered = {link.first for link in attachments if graph.merge_side_by_side(link)}
    layouts = [
        _make_layout(fields, component.members, graph.positions, unregistered.isdisjoint(component.members))
        for component in dict.fromkeys(graph.components)
    ]
    return sorted(layouts, key=lambda layout: (fields[layout.members[0]].sort_key, layout.members))


class _LinkGraph:
    """Kruskal's maximum spanning forest, which tracks each field's position within its component."""

    def __init__(self, fields: Sequence[Field], links: list[Link]) -> None:
        self.fields, self.links = fields, links
        self.positions = np.zeros((len(fields), 2))
        self.sizes = np.array([field.features.shape[::-1] for field in fields]).reshape(-1, 2)
        self.components = [_Component([index], field.context.labels) for index, field in enumerate(fields)]
        self.incident_links = defaultdict(list)
        for link in links:
            self.incident_links[link.first].append(link)
            self.incident_links[link.second].append(link)

    def merge_if_consistent(self, link: Link) -> None:
        """Join the link's two components, if more evidence supports that placement than contradicts it."""
        fixed, moved = self.components[link.first], self.components[link.second]
        if fixed is moved or (link.evidence != "person" and have_conflict(fixed.labels | moved.labels)):
            return
        shift = self._compute_residual(link)
        if len(moved.members) > len(fixed.members):
            fixed, moved, shift = moved, fixed, -shift
        self.positions[moved.members] += shift
        if link.evidence != "pixels" or self._count_net_support(fixed, moved) > 0:
            self._merge(fixed, moved)
        else:
            self.positions[moved.members] -= shift

    def merge_side_by_side(self, link: Link) -> bool:
        """Put the second component to the right of the first. Returns False if they are already one."""
        left, right = self.components[link.first], self.components[link.second]
        if left is right:
            return False
        gap = _UNREGISTERED_GAP * self.sizes[link.first].max()
        right_edge = (self.positions + self.sizes)[left.members, 0].max()
        corner = right_edge + gap, self.positions[left.members, 1].min()
        self.positions[right.members] += corner - self.positions[right.members].min(axis=0)
        self._merge(left, right)
        return True

    def refine_positions(self) -> None:
        """Spread the error around loops by least squares over the consistent links."""
        # Copies in one component are one unknown, so that a copy does not move the other fields.
        keys = [
            (field.sort_key, min_key)
            for field, min_key in zip(self.fields, self._get_component_keys(), strict=True)
        ]
        ranks = {key: rank for rank, key in enumerate(sorted(set(keys)))}
        unknowns = np.array([ranks[key] for key in keys], int)
        equations = {
            (unknowns[link.first], unknowns[link.second]): link
            for link in reversed(self.links)
            if self.components[link.first] is self.components[link.second] and self._is_consistent(link)
        }
        if not equations:
            return
        pairs = sorted(equations)
        weights = np.array([_LEAST_SQUARES_WEIGHTS[equations[pair].evidence] for pair in pairs])
        offsets = np.array([equations[pair].offset for pair in pairs], float)
        identity = sparse.eye_array(len(ranks), format="csr")
        incidence = identity[[second for _, second in pairs]] - identity[[first for first, _ in pairs]]
        laplacian = incidence.T @ sparse.diags_array(weights, dtype=float) @ incidence
        # One field of each component is fixed at the origin.
        anchors = np.zeros(len(ranks))
        anchors[np.unique(connected_components(laplacian)[1], return_index=True)[1]] = 1
        system = (laplacian + sparse.diags_array(anchors)).tocsc()
        self.positions = spsolve(system, incidence.T @ (weights[:, None] * offsets)).reshape(-1, 2)[unknowns]

    def _get_component_keys(self) -> list[int]:
        keys = {component: min(component.members) for component in dict.fromkeys(self.components)}
        return [keys[component] for component in self.components]

    def _count_net_support(self, fixed: _Component, moved: _Component) -> int:
        """Consistent links between the components, less inconsistent ones and large overlaps with no link."""
        votes = {}
        for member in moved.members:
            areas = compute_overlap_areas(
                self.positions[member],
                self.sizes[member],
                self.positions[fixed.members],
                self.sizes[fixed.members],
            )
            overlapping = np.compress(
                areas > _MIN_EXPECTED_OVERLAP * self.sizes[member].prod(), fixed.members
            )
            member_votes = dict.fromkeys(overlapping.tolist(), -1)
            for link in self.incident_links[member]:
                other = link.first + link.second - member
                if link.evidence == "pixels" and self.components[other] is fixed:
                    member_votes[other] = 1 if self._is_consistent(link) else -1
            # Copies vote once.
            for other, vote in member_votes.items():
                votes[self.fields[member].sort_key, self.fields[other].sort_key] = vote
        return sum(votes.values())

    def _compute_residual(self, link: Link) -> np.ndarray:
        return self.positions[link.first] + np.array(link.offset) - self.positions[link.second]

    def _is_consistent(self, link: Link) -> bool:
        tolerance = _LOOP_TOLERANCE[link.evidence] * self.sizes[link.first].max()
        return bool(np.abs(self._compute_residual(link)).max() <= tolerance)

    def _merge(self, target: _Component, source: _Component) -> None:
        target.members += source.members
        target.labels |= source.labels
        for member in source.members:
            self.components[member] = target


def _make_layout(
    fields: Sequence[Field], members: list[int], positions: np.ndarray, is_registered: bool
) -> MosaicLayout:
    # Larger fields come first, so that a crop is the repeat and its original is not.
    members = sorted(
        members, key=lambda index: (-np.prod(fields[index].features.shape), fields[index].sort_key, index)
    )
    shapes = tuple(fields[index].features.shape for index in members)
    # The first rounding removes floating-point noise, which could tip a half either way.
    offsets = np.rint((positions[members] - positions[members].min(axis=0)).round(4)).astype(int)
    repeats = find_repeats(members, offsets, shapes)
    return MosaicLayout(
        tuple(members), tuple((x, y) for x, y in offsets.tolist()), shapes, repeats, is_registered
    )


def find_repeats(
    members: Sequence[int], offsets: np.ndarray, shapes: Sequence[tuple[int, int]]
) -> frozenset[int]:
    """The `members` that an earlier, distinct member covers."""
    sizes = np.array(shapes)[:, ::-1]
    is_distinct = np.zeros(len(members), bool)
    for index, (offset, size) in enumerate(zip(offsets, sizes, strict=True)):
        areas = compute_overlap_areas(offset, size, offsets[is_distinct], sizes[is_distinct])
        is_distinct[index] = not (areas >= _MIN_REPEAT_OVERLAP * size.prod()).any()
    return frozenset(np.compress(~is_distinct, members).tolist())
