//! Grading beyond cracks: other classes, heads, crops, backgrounds, and depth.

mod classes;
mod depth;
mod finding;
