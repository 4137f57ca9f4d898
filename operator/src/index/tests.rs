mod admission;
mod identity;
mod peers;
mod policies;
mod properties;
mod rollouts;
mod world;
mod writes;
