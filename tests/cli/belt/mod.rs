//! Belt position, regions and exits.
