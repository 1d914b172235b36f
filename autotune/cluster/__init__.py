"""One study spread over many devices. Dask schedules the trials; the sampler and the database stay with the caller."""
