//! The aggregate functions that a view can maintain.

use arrow::datatypes::DataType;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Function {
    Count,
    Sum,
    Avg,
    Min,
    Max,
    Variance {
        sample: bool,
        root: bool,
    },
    Covariance {
        sample: bool,
    },
    Correlation,
    /// Interpolates between the two nearest values.
    Percentile(f64),
    /// The same over values rounded to 1 part in 256, so that its state stays small.
    ApproxPercentile(f64),
}

impl Function {
    /// Its name in a layout, which never changes.
    pub fn layout(self) -> String {
        match self {
            Self::Count => "count",
            Self::Sum => "sum",
            Self::Avg => "avg",
            Self::Min => "min",
            Self::Max => "max",
            Self::Variance { sample: true, root: false } => "var_samp",
            Self::Variance { sample: false, root: false } => "var_pop",
            Self::Variance { sample: true, root: true } => "stddev_samp",
            Self::Variance { sample: false, root: true } => "stddev_pop",
            Self::Covariance { sample: true } => "covar_samp",
            Self::Covariance { sample: false } => "covar_pop",
            Self::Correlation => "corr",
            Self::Percentile(share) => return format!("percentile<{share:.6}>"),
            Self::ApproxPercentile(share) => return format!("approx_percentile<{share:.6}>"),
        }
        .into()
    }
}

/// One aggregate of a query.
#[derive(Clone, Debug)]
pub(crate) struct Call {
    pub function: Function,
    pub distinct: bool,
    /// Columns of the operator's input; none for `count(*)`.
    pub arguments: Vec<usize>,
    pub argument_type: DataType,
    pub result_type: DataType,
}
