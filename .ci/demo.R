# The study of `pykir demo`, from its files. R must get the table that the command wrote.
library(pykir, warn.conflicts = FALSE)

fit <- reconstruct(read_calls("demo/calls.csv"))
stopifnot(startsWith(normalizePath(reticulate::import("pykir")$`__file__`), normalizePath("env")))
demo <- reticulate::import("pykir.simulation.demo")
study <- replicate(
  fit, read.csv("demo/transplants.csv"), demo$DEMO_ENDPOINTS, demo$DEMO_COVARIATES, demo$DEMO_MODELS,
  donor = "donor_id", donor_hla = "demo/donor_hla.csv", recipient_hla = "demo/recipient_hla.csv"
)
write_report(study, "from-r.html")

columns <- c("model", "endpoint", "class", "people", "hazard_ratio", "p_value")
stopifnot(
  all.equal(study$table[columns], read.csv("demo/table.csv")[columns], tolerance = 1e-6),
  file.size("from-r.html") > 0
)
cat("The demo runs from R, on", Sys.getenv("RETICULATE_PYTHON"), "\n")
