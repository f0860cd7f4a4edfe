"""Search in a finite task whose states are bit masks. It knows nothing of specs: `planner.explicit` makes the tasks."""
