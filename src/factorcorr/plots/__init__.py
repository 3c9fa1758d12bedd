"""Charts of results as Matplotlib functions, and the HTML report that is made of them."""

from factorcorr.plots.charts import changes, convergence, outliers, spectrum
from factorcorr.plots.maps import cluster_order, gaps, heatmap, loadings
from factorcorr.plots.page import report, write_report

__all__ = [
    "changes",
    "cluster_order",
    "convergence",
    "gaps",
    "heatmap",
    "loadings",
    "outliers",
    "report",
    "spectrum",
    "write_report",
]
