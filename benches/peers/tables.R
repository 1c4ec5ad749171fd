# Rscript tables.R MODEL FOLDER: fits known.csv, and prints the seconds and the forecasts of hidden.csv.
# lme4 has an intercept for the task and for each g_ column, by REML. mgcv has those too, a spline in
# each column of five values or more, and with up to 100 tasks their own slopes in the first such column.
arguments <- commandArgs(trailingOnly = TRUE)
parts <- lapply(file.path(arguments[2], c("known.csv", "hidden.csv")), read.csv)
rows <- do.call(rbind, parts)
groups <- grep("^(task$|g_)", names(rows), value = TRUE)
for (name in names(rows)) if (name %in% groups || !is.numeric(rows[[name]])) rows[[name]] <- factor(rows[[name]])
known <- head(rows, nrow(parts[[1]]))
hidden <- tail(rows, nrow(parts[[2]]))
features <- setdiff(names(rows), c(groups, "y"))
if (arguments[1] == "lme4") {
  suppressMessages(library(lme4))
  model <- reformulate(c(features, sprintf("(1 | %s)", groups)), "y")
  settings <- lmerControl(calc.derivs = FALSE)
  work <- function() predict(lmer(model, known, control = settings), hidden, allow.new.levels = TRUE)
} else {
  suppressMessages(library(mgcv))
  values <- sapply(known[features], function(x) if (is.numeric(x)) length(unique(x)) else 0)
  bent <- features[values >= 5]
  terms <- c(
    setdiff(features, bent),
    sprintf("s(%s, bs = 'cr', k = %d)", bent, pmin(10, values[bent] - 1)),
    sprintf("s(%s, bs = 're')", groups),
    if (nlevels(rows$task) <= 100) sprintf("s(task, %s, bs = 're')", bent[1])
  )
  model <- reformulate(terms, "y")
  work <- function() predict(bam(model, data = known, discrete = TRUE, drop.unused.levels = FALSE), hidden)
}
seconds <- system.time(forecasts <- work())
cat(sprintf("%.10g", c(seconds[["elapsed"]], forecasts)), "\n")
