mod counts;
mod scenes;
