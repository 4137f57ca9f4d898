mod admission;
mod peers;
mod policies;
mod properties;
mod rollouts;
mod tokens;
mod world;
mod writes;
