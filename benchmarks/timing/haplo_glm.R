# Usage: Rscript haplo_glm.R FOLDER FAMILY OUTCOME. Prints the CPU seconds, with the defaults but for
# pykir's pooling of haplotypes under 1%.
suppressMessages(library(haplo.stats))
given <- commandArgs(trailingOnly = TRUE)
people <- read.csv(file.path(given[1], "outcomes.csv"))
geno <- setupGeno(read.csv(file.path(given[1], "alleles.csv")))
table <- data.frame(geno = geno, y = people[[given[3]]], age = people$age)
set.seed(1)
time <- system.time(haplo.glm(
  y ~ age + geno,
  family = given[2], data = table, na.action = "na.geno.keep", control = haplo.glm.control(haplo.freq.min = 0.01)
))
cat(time[["user.self"]] + time[["sys.self"]], "\n")
