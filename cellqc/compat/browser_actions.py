"""The unsent Paint actions that release 0.2.0 left in a browser's localStorage."""

from typing import Any


def upgrade_paint_action(stored: dict[str, Any], project_id: str) -> dict[str, Any]:
    """Convert `stored` to the current action format. Its id is kept, since release 0.2.0 may have applied
    it.
    """
    match stored["kind"]:
        case "stroke":
            fields = {"kind": "stroke", "classId": stored["mapClass"], "color": stored["colour"]}
            fields |= {"points": stored["points"], "radius": stored["radius"]}
        case "areas":
            fields = {"kind": "labelCluster", "clusterIndex": stored["shape"], "classId": stored["mapClass"]}
        case "unusual":
            fields = {"kind": "labelAnomaly", "point": stored["points"][0], "classId": stored["mapClass"]}
        case "healthy":
            fields = {"kind": "markHealthy", "isHealthy": stored["healthy"]}
        case "count labels":
            fields = {"kind": "includeLabeled", "isIncluded": stored["counted"]}
        case "split" | "join" | "delete" as operation:
            fields = {"kind": "editMask", "operation": operation, "points": stored["points"]}
        case "undo":
            fields = {"kind": "undoAnnotation", "tool": stored["tool"]}
        case kind:
            raise KeyError(kind)
    return fields | {
        "id": stored["name"],
        "projectId": project_id,
        "author": stored["author"],
        "senderId": "",
        "createdAt": stored["made"],
        "target": "annotation",
        "imageId": stored["image"],
        "contentHash": stored["content"],
    }
