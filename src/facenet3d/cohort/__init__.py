"""Running the pipeline over many files and keeping the output folder."""
