# Usage: Rscript session.R LIBRARY. As session.py, for R. A result has its printed form already.
library(pykir, lib.loc = commandArgs(trailingOnly = TRUE), warn.conflicts = FALSE)
meter <- reticulate::import("timing.meter")
requests <- file("stdin", "r")

answer <- function(values, inputs, work) {
  names <- list2env(values)
  run <- function(code) suppressWarnings(eval(str2lang(code), names))
  for (name in names(inputs)) names[[name]] <- run(inputs[[name]])
  pdf(tempfile())
  on.exit(dev.off())
  gc()
  started <- meter$Meter()
  run(work)
  started$report()
}

while (length(line <- readLines(requests, 1))) {
  writeLines(do.call(answer, jsonlite::parse_json(line)))
  flush(stdout())
}
