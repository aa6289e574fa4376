//! What bounds the number of series, and what real traffic keeps within those bounds.

mod admission;
mod declarations;
mod floods;
mod guarantees;
mod interleaving;
mod retirement;
