# CPU seconds of cv.glmnet on a table of `y`, `time`, covariate `age` and terms: the median of some
# runs, with a dense or a sparse design, whichever is faster.
arguments <- commandArgs(trailingOnly = TRUE)
table <- as.data.frame(arrow::read_feather(arguments[1]))
family <- arguments[2]
x <- as.matrix(table[setdiff(names(table), c("y", "time"))])
given <- list(
  y = if (family == "cox") survival::Surv(table$time, table$y) else table$y,
  family = family, alpha = 0.5, nfolds = 10, penalty.factor = as.numeric(colnames(x) != "age")
)
if (family == "cox" && "cox.ties" %in% names(formals(glmnet::glmnet))) given$cox.ties <- "efron"
seconds <- function(x) {
  set.seed(1)
  sum(system.time(do.call(glmnet::cv.glmnet, c(list(x = x), given)))[1:2])
}
invisible(glmnet::cv.glmnet(x[1:100, ], rnorm(100))) # loads the package
designs <- list(x, Matrix::Matrix(x, sparse = TRUE))
cat(min(sapply(designs, function(own) median(replicate(as.integer(arguments[3]), seconds(own))))))
