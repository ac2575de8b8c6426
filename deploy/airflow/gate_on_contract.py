"""An Airflow 3 DAG that builds on a topic only while the topic keeps its contract.

The workers need the `stipule` binary, and the Airflow variable `stipule_url` names the monitor.
"""

from datetime import UTC, datetime, timedelta

from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.sensors.bash import BashSensor
from airflow.sdk import DAG

with DAG("daily_revenue", schedule="@daily", start_date=datetime(2026, 1, 1, tzinfo=UTC), catchup=False) as dag:
    # Exit status 0 lets the run go on, and 1 (breached) fails it. On 2 the contract cannot be checked yet, as while
    # stipule catches up, so the sensor asks again.
    orders_hold = BashSensor(
        task_id="orders_hold",
        bash_command="stipule status orders --url '{{ var.value.stipule_url }}'",
        retry_exit_code=2,
        mode="reschedule",
        poke_interval=timedelta(minutes=1),
        timeout=timedelta(hours=1),
    )
    build = BashOperator(task_id="build", bash_command="dbt build --select daily_revenue")

    orders_hold >> build
