"""Find what in a data set a pipeline would trip on, with the readers and decoders that pipelines use."""
