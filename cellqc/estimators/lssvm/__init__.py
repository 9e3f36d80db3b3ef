"""The least-squares SVM of Joutsijoki 2016: kernels, multiclass schemes, closed forms and tuning."""
