! A collective through the Fortran bindings, which bypass the C ones in Open MPI and may call them in MPICH.
program collectives
  use mpi
  implicit none
  integer :: i, total, ranks, error
  call MPI_Init(error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  do i = 1, 5
    call MPI_Allreduce(i, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
    if (error /= MPI_SUCCESS .or. total /= i * ranks) error stop
  end do
  call MPI_Finalize(error)
end program
