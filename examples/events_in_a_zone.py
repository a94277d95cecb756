"""When did a car pass in the near lane? List the events, and cut a clip of each.

Run `fgbg demo` first: it makes the result that this reads.
"""

import fgbg_dask

result = fgbg_dask.open_result("fgbg-demo/result.zarr")
events = fgbg_dask.find_events(result, zones={"near lane": (300, 305, 40, 50)}, merge_gap=1)
print(events[["zone", "start_seconds", "end_seconds", "peak_area"]])

for path in fgbg_dask.save_clips(result, events, "fgbg-demo/clips", pad_seconds=1, overwrite=True):
    print(path)
