# Usage: Rscript survival.R cox.zph|survfit TABLE.csv. Prints the CPU seconds.
library(survival)
given <- commandArgs(trailingOnly = TRUE)
table <- read.csv(given[2])
time <- if (given[1] == "cox.zph") {
  fit <- coxph(Surv(time, event) ~ ., table, x = TRUE)
  system.time(cox.zph(fit))
} else {
  table$status <- relevel(factor(table$status), "censored")
  system.time(survfit(Surv(months, status) ~ class, table))
}
cat(time[["user.self"]] + time[["sys.self"]], "\n")
