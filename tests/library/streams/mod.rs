mod cases;
mod learners;
mod sketches;
