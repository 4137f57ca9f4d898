mod admission;
mod peers;
mod policies;
mod properties;
mod rollouts;
mod world;
mod writes;
