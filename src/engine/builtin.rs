//! The built-in runtime, `rten`: pure Rust, so it is always there.

use std::sync::Arc;

use anyhow::{Context, Result};
use rten::{ModelOptions, RunOptions, ThreadPool};
use rten_tensor::prelude::*;
use rten_tensor::{NdTensorView, Tensor};

use super::cpu::Network;
use super::{Answer, Model};

pub(super) struct Builtin {
    model: rten::Model,
    options: RunOptions,
}

pub(super) fn loader(threads: usize) -> impl Fn(&Model) -> Result<Builtin> {
    let pool = Arc::new(ThreadPool::with_num_threads(threads));
    move |model| {
        let model = ModelOptions::with_all_ops().prepack_weights(true).load(model.onnx()?.to_vec())?;
        Ok(Builtin { model, options: RunOptions::default().with_thread_pool(Some(pool.clone())) })
    }
}

impl Network for Builtin {
    fn run(&mut self, shape: [usize; 4], input: &[f32], answer: &mut Answer) -> Result<()> {
        let input = NdTensorView::from_data(shape, input);
        let output = self.model.run_one(input.into(), Some(self.options.clone()))?;
        let output: Tensor<f32> = output.try_into().context("the network's output is not floating point")?;
        answer.store(output.shape().iter().copied(), &output.to_slice());
        Ok(())
    }
}
