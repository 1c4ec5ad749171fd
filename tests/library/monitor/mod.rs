mod cases;
mod events;
mod learning;
mod plant;
mod real_data;
mod saving;
mod steady;
mod views;
