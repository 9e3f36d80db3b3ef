def command() -> None:
    """List the recipes, descriptors, finders and suites."""
    from cellqc import api

    for kind, titles in api.recipes().items():
        print(kind.capitalize(), *(f"  {name:<24}{title}" for name, title in titles.items()), sep="\n")
