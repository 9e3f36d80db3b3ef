"""The queue that carries user actions from the browser to the project, for Label, review and Paint."""
