"""An example of a study. A folder without this file is not found by `report`."""
