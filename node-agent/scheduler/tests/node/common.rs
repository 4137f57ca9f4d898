use corelane_model::Strategy;
use corelane_scheduler::Config;

pub(crate) fn config(strategy: Strategy, cores: usize, memory_pool: u64) -> Config {
    Config {
        strategy,
        cores,
        memory_pool,
        ..Config::default()
    }
}
