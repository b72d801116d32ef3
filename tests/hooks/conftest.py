pytest_plugins = ["hookmatrix_cell.plugin"]
