"""Plot the activity of two zones, second by second, and a heat map over the scene.

Run `fgbg demo` first: it makes the result that this reads.
"""

import fgbg_dask

result = fgbg_dask.open_result("fgbg-demo/result.zarr")
zones = {"pavement": (0, 185, 640, 60), "road": [(0, 256), (640, 256), (640, 360), (0, 360)]}

print(result.fgbg.activity("4s", zones).to_pandas())
result.fgbg.plot_activity("1s", zones, "foreground").figure.savefig("fgbg-demo/activity.png")
result.fgbg.plot_heat_map(zones).figure.savefig("fgbg-demo/heat_map.png")
