//! One engine with its fixed buffers, replayed as a CUDA graph.

use anyhow::{Context, Result, bail, ensure};

use super::cuda::{DeviceBuffer, Gpu, Graph, Precision, SharedBuffer};
use super::preprocess::{Cuts, Preprocessor};
use super::shim::{Network, Tensor};
use crate::engine::{Answer, Output};
use crate::frame::{Placement, Size};

/// No tensor's values are wider.
const WIDEST_VALUE_BYTES: usize = 8;

/// How the next run at the present shape is started.
enum Launch {
    /// TensorRT finishes a change of shape in its next run, which therefore cannot be captured.
    First,
    Capture,
    Replay(Graph),
    /// This engine cannot be captured.
    Direct,
}

/// The fields are dropped in order: the graph, then the engine, then the memory that both use.
pub(super) struct Stage {
    launch: Launch,
    network: Network,
    gpu: Gpu,
    cuts: Cuts,
    input: DeviceBuffer,
    output: SharedBuffer,
    _unread_outputs: Vec<DeviceBuffer>,
    input_port: Port,
    output_port: Port,
    batch: usize,
    /// What the engine is shaped for; `None` if that is unknown.
    size: Option<Size>,
    answer: Answer,
}

#[derive(Clone, Copy)]
pub(super) struct Port {
    index: usize,
    precision: Precision,
}

impl Port {
    fn new(index: usize, tensor: &Tensor) -> Result<Self> {
        let precision = tensor.precision.context("its input and first output must be plain FP32 or FP16")?;
        Ok(Self { index, precision })
    }
}

/// The engine's input, and the shape that it was tuned for.
pub(super) fn find_input(network: &Network) -> Result<(Port, [usize; 4])> {
    let mut tensors = (0..network.tensor_count()).filter(|&index| network.is_input(index));
    let (Some(index), None) = (tensors.next(), tensors.next()) else { bail!("it must have exactly one input") };
    let tensor = network.tensor(index)?;
    let &[batch @ (1..), 3, height @ (1..), width @ (1..)] = tensor.shape() else {
        bail!("its input is {:?}, not [batch, 3, height, width]", tensor.shape());
    };
    Ok((Port::new(index, &tensor)?, [batch, 3, height, width]))
}

impl Stage {
    /// Allocates for the largest input, and binds every address for good.
    pub(super) fn new(gpu: &Gpu, plan: &[u8], largest: [usize; 4]) -> Result<Self> {
        let mut network = Network::load(gpu, plan)?;
        let (input_port, _) = find_input(&network)?;
        network.reshape(input_port.index, largest)?;
        let input = DeviceBuffer::new(gpu, largest.iter().product::<usize>() * input_port.precision.bytes())?;
        network.bind(input_port.index, input.address)?;

        let mut outputs = (0..network.tensor_count()).filter(|&index| index != input_port.index);
        let first = outputs.next().context("it has no output")?;
        let tensor = network.tensor(first)?;
        let output_port = Port::new(first, &tensor)?;
        let output = SharedBuffer::new(gpu, tensor.values() * output_port.precision.bytes())?;
        network.bind(first, output.address)?;
        let unread_outputs = outputs.map(|index| {
            let buffer = DeviceBuffer::new(gpu, network.tensor(index)?.values() * WIDEST_VALUE_BYTES)?;
            network.bind(index, buffer.address)?;
            Ok(buffer)
        });
        Ok(Self {
            launch: Launch::First,
            _unread_outputs: unread_outputs.collect::<Result<_>>()?,
            network,
            gpu: gpu.clone(),
            cuts: Cuts::new(gpu, largest[0])?,
            input,
            output,
            input_port,
            output_port,
            batch: largest[0],
            size: None,
            answer: Answer { shape: Vec::with_capacity(8), values: Vec::with_capacity(tensor.values()) },
        })
    }

    pub(super) fn replays_graph(&self) -> bool {
        matches!(self.launch, Launch::Replay(_))
    }

    /// Of the last answer.
    pub(super) fn first_row(&self) -> Output<'_> {
        Output { values: &self.answer.values[..self.answer.values.len() / self.batch], ..self.answer.output() }
    }

    /// Runs the whole batch, however few the placements: one shape keeps one graph, and costs a GPU little.
    pub(super) fn run(&mut self, frame: &Preprocessor, placements: &[Placement]) -> Result<Output<'_>> {
        let size = placements[0].input;
        frame.aim(placements, &mut self.cuts)?;
        if self.size != Some(size) {
            self.reshape(size)?;
        }
        if matches!(self.launch, Launch::Capture) {
            self.launch = match self.gpu.clone().capture(|| self.enqueue(frame, size)) {
                Ok(graph) => Launch::Replay(graph),
                Err(cause) => {
                    log::info!("this engine runs without a CUDA graph, a little more slowly: {cause:#}");
                    Launch::Direct
                }
            };
        }
        match &self.launch {
            // SAFETY: the buffers never move, the cuts were aimed above, and a change of shape drops the graph.
            Launch::Replay(graph) => unsafe { graph.launch() }?,
            _ => self.enqueue(frame, size)?,
        }
        if matches!(self.launch, Launch::First) {
            self.launch = Launch::Capture;
        }
        self.output.read(self.output_port.precision, &mut self.answer.values)?;
        Ok(self.answer.first_rows(placements.len(), self.batch))
    }

    fn reshape(&mut self, size: Size) -> Result<()> {
        self.size = None;
        if !matches!(self.launch, Launch::Direct) {
            self.launch = Launch::First;
        }
        let input_bytes = self.batch * 3 * size.pixels() * self.input_port.precision.bytes();
        ensure!(input_bytes <= self.input.bytes, "a {size} input is larger than the engine's buffer");
        self.network.reshape(self.input_port.index, [self.batch, 3, size.height as usize, size.width as usize])?;
        let tensor = self.network.tensor(self.output_port.index)?;
        let output_bytes = tensor.values() * self.output_port.precision.bytes();
        ensure!(output_bytes <= self.output.bytes, "the answer to a {size} input is larger than the engine's buffer");
        self.answer.shape.clear();
        self.answer.shape.extend(tensor.shape());
        self.answer.values.resize(tensor.values(), 0.0);
        self.size = Some(size);
        Ok(())
    }

    fn enqueue(&mut self, frame: &Preprocessor, size: Size) -> Result<()> {
        // SAFETY: `run` has aimed the cuts, and `reshape` has checked that the buffers hold this size.
        unsafe {
            frame.resample(&self.cuts, size, self.input_port.precision, self.input.address)?;
            self.network.enqueue()?;
        }
        self.output.fetch(self.answer.values.len() * self.output_port.precision.bytes())
    }
}
