"""Methods that reproduce individual papers, one package per paper."""
