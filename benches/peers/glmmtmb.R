# Rscript glmmtmb.R RANK FILE: the reduced-rank model of a table of task, y and standardised features.
# Prints the seconds and the log-likelihood.
suppressMessages(library(glmmTMB))
arguments <- commandArgs(trailingOnly = TRUE)
rows <- read.csv(arguments[2])
rows$task <- factor(rows$task)
terms <- paste(setdiff(names(rows), c("task", "y")), collapse = " + ")
model <- as.formula(sprintf("y ~ %s + rr(1 + %s | task, d = %s)", terms, terms, arguments[1]))
# Standard errors are off, since subspaces computes none.
settings <- glmmTMBControl(parallel = 1, optCtrl = list(iter.max = 2000, eval.max = 2000))
seconds <- system.time(fit <- glmmTMB(model, rows, REML = FALSE, se = FALSE, control = settings))
cat(sprintf("%.4f %.6f\n", seconds[["elapsed"]], -fit$fit$objective))
