"""Files and frames into batches of columns or of sparse rows."""
